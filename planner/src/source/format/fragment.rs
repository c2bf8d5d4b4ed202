//! What every format is opened as.

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field};
use futures::stream::BoxStream;

use crate::error::Result;
use crate::source::cells::Profile;

/// Rows in a batch: enough that the cost of handling one vanishes.
pub(in crate::source) const BATCH_ROWS: usize = 1 << 16;

/// One file of a table, or the result of one query.
pub(in crate::source) struct Fragment {
    /// Its path or URL.
    pub name: String,
    /// The columns that `rows` has, under their folded names, and then one for each of `constants`.
    pub columns: Vec<(String, Found)>,
    /// The values of its Hive folders.
    pub constants: Vec<String>,
    pub rows: Box<dyn Rows>,
}

/// What a file holds in a column.
pub(in crate::source) enum Found {
    Typed(DataType),
    /// Text, which may spell numbers or dates.
    Cells(Box<Profile>),
}

impl Found {
    /// A UUID is read as its text.
    pub fn of_field(field: &Field) -> Self {
        let is_uuid = field.extension_type_name() == Some("arrow.uuid");
        Self::Typed(if is_uuid { DataType::Utf8 } else { field.data_type().clone() })
    }

    pub fn profile(&self) -> Option<&Profile> {
        if let Self::Cells(profile) = self { Some(profile) } else { None }
    }
}

/// A file's rows, in chunks that can be read side by side.
pub(in crate::source) trait Rows: Send + Sync {
    /// The number of rows in each chunk.
    fn chunks(&self) -> Vec<usize>;

    /// The one process that has the rows at hand, unless all have.
    fn holder(&self) -> Option<usize> {
        None
    }

    /// Whether the text of a column is best read as a dictionary.
    fn repeats(&self, _position: usize) -> bool {
        true
    }

    /// Reads `columns`, given by rising position. Each comes with the type that it is bound for, as a hint.
    fn read(&self, chunk: usize, columns: &[(usize, DataType)]) -> Result<BoxStream<'static, Result<RecordBatch>>>;

    /// Says that the columns at some positions of a chunk are next.
    fn read_ahead(&self, _chunk: usize, _positions: &[usize]) {}
}

pub(in crate::source) fn is_text(data_type: &DataType) -> bool {
    match data_type {
        DataType::Dictionary(_, values) => values.is_string(),
        other => other.is_string(),
    }
}

impl Fragment {
    pub(super) fn has(&self, column: &str) -> bool {
        self.columns.iter().any(|(name, _)| name == column)
    }
}
