//! The address of a database, which must not give its password away.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};
use url::Url;

use crate::error::{Error, Result};

/// A `postgresql://` URL. It is printed and serialised without its password.
#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
pub struct Connection(pub(super) String);

impl Connection {
    /// The URL, with its password.
    pub(crate) fn url(&self) -> Result<Url> {
        // A stray `#`, `/` or `?` in a password would move the rest of it to where it is not hidden.
        let is_whole = |url: &Url| {
            let has_user = !url.username().is_empty() || url.password().is_some();
            url.fragment().is_none() && !url.path().contains('@') && (has_user || !self.0.contains('@'))
        };
        let url = Url::parse(&self.0).ok().filter(|url| matches!(url.scheme(), "postgres" | "postgresql"));
        url.filter(is_whole).ok_or_else(|| {
            let form = "postgresql://USER@HOST:PORT/DATABASE";
            Error::Invalid(format!("`postgres` must be a URL like {form}, with any odd characters percent-encoded"))
        })
    }
}

impl fmt::Display for Connection {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Ok(mut url) = self.url() else { return out.write_str("postgresql://") };
        // This fails only for a URL with no host, which cannot have a password there.
        url.set_password(None).ok();
        let options = url.query().unwrap_or_default().split('&').filter(|option| !option.starts_with("password="));
        let options = options.collect::<Vec<_>>().join("&");
        url.set_query(Some(options.as_str()).filter(|options| !options.is_empty()));
        url.fmt(out)
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

impl Serialize for Connection {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
