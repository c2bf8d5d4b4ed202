//! A source that must be parsed to be opened. One process does that, and tells the others what it found.

use std::sync::Arc;

use arrow::array::{Array, RecordBatch, new_empty_array};
use arrow::datatypes::DataType;
use futures::future::{BoxFuture, Shared};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::{Found, Fragment, Rows};
use crate::codec::Cells;
use crate::error::{Error, Result};
use crate::peers::Peers;
use crate::source::cells::Profile;
use crate::source::failure::different_data;

/// How to open a fragment, and which process does, unless that is cheap enough for all.
pub(in crate::source) struct Opening {
    pub holder: Option<usize>,
    pub open: BoxFuture<'static, Result<Fragment>>,
}

#[derive(Serialize, Deserialize)]
struct Description {
    name: String,
    /// A type is told by an empty array.
    columns: Vec<(String, Result<Box<Profile>, Cells>)>,
    constants: Vec<String>,
    chunks: Vec<usize>,
}

/// The rows of a fragment that one process has opened. Another opens it too if its SQL needs them all.
struct Held {
    holder: usize,
    chunks: Vec<usize>,
    fragment: Shared<BoxFuture<'static, Result<Arc<Fragment>>>>,
}

pub(in crate::source) async fn open_together(
    openings: Vec<Opening>,
    threads: usize,
    peers: &Peers,
) -> Result<Vec<Fragment>> {
    let open_own = |Opening { holder, open }| async move {
        let is_own = holder.is_none_or(|holder| holder == peers.rank());
        Ok::<_, Error>((holder.filter(|_| peers.count() > 1), if is_own { Ok(open.await?) } else { Err(open) }))
    };
    let opened = Vec::from_iter(openings.into_iter().map(open_own));
    let opened: Vec<_> = stream::iter(opened).buffered(threads).try_collect().await?;
    let describe = |(place, (holder, opened)): (usize, &(Option<usize>, Result<Fragment, _>))| {
        holder.and(opened.as_ref().ok()).map(|fragment| (place, Description::of(fragment)))
    };
    let mut descriptions = peers.gather_in_order(opened.iter().enumerate().filter_map(describe).collect())?.into_iter();
    let share = |(holder, opened): (Option<usize>, Result<Fragment, BoxFuture<'static, Result<Fragment>>>)| {
        let Some(holder) = holder else { return opened.ok() };
        let open = opened.map_or_else(|open| open, |fragment| std::future::ready(Ok(fragment)).boxed());
        Some(descriptions.next()?.into_fragment(holder, open))
    };
    opened.into_iter().map(share).collect::<Option<_>>().ok_or_else(different_data)
}

impl Description {
    fn of(fragment: &Fragment) -> Self {
        let column = |(name, found): &(String, Found)| match found {
            Found::Typed(kind) => (name.clone(), Err(Cells(new_empty_array(kind)))),
            Found::Cells(profile) => (name.clone(), Ok(profile.clone())),
        };
        let Fragment { name, columns, constants, rows } = fragment;
        Self {
            name: name.clone(),
            columns: columns.iter().map(column).collect(),
            constants: constants.clone(),
            chunks: rows.chunks(),
        }
    }

    fn into_fragment(self, holder: usize, open: BoxFuture<'static, Result<Fragment>>) -> Fragment {
        let found = |found: Result<_, Cells>| {
            found.map_or_else(|empty| Found::Typed(empty.0.data_type().clone()), Found::Cells)
        };
        let columns = self.columns.into_iter().map(|(name, described)| (name, found(described))).collect();
        let rows =
            Held { holder, chunks: self.chunks, fragment: open.map(|opened| opened.map(Arc::new)).boxed().shared() };
        Fragment { name: self.name, columns, constants: self.constants, rows: Box::new(rows) }
    }
}

impl Rows for Held {
    fn chunks(&self) -> Vec<usize> {
        self.chunks.clone()
    }

    fn holder(&self) -> Option<usize> {
        Some(self.holder)
    }

    fn read(&self, chunk: usize, columns: &[(usize, DataType)]) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let (expected, columns) = (self.chunks.clone(), columns.to_vec());
        let read = move |fragment: Result<Arc<Fragment>>| match fragment? {
            fragment if fragment.rows.chunks() == expected => fragment.rows.read(chunk, &columns),
            _ => Err(different_data()),
        };
        Ok(self.fragment.clone().map(read).into_stream().try_flatten().boxed())
    }
}
