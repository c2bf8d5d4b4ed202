//! The result of a query on a PostgreSQL server.
//!
//! Values travel as text, which every type has and which loses no digit of a `numeric`.

use std::collections::BTreeMap;
use std::error::Error as _;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, StringArray};
use arrow::datatypes::DataType;
use bytes::BytesMut;
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use futures::TryStreamExt;
use tokio_postgres::config::SslMode;
use tokio_postgres::types::{Format, IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{Client, Config, NoTls};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::spool::Spool;
use super::{BATCH_ROWS, Found, Fragment};
use crate::error::{Context, Error, Result};
use crate::job::{Connection, Scalar, TableSpec, fold, variable};
use crate::source::cells::{Profile, TIMESTAMP};
use crate::source::failure::{distinct_names, within};

const SESSION: &str = "set datestyle = iso; set extra_float_digits = 3; start transaction read only";

pub(in crate::source) async fn open(
    server: &Connection,
    query: &str,
    vars: &BTreeMap<String, Scalar>,
) -> Result<Fragment> {
    let (query, values) = number_variables(query, vars)?;
    let reading = async { read(server.to_string(), &connect(server).await?, &query, values).await };
    reading.await.map_err(|error| within(server, error))
}

async fn read(name: String, client: &Client, query: &str, values: Vec<AsText>) -> Result<Fragment> {
    client.batch_execute(SESSION).await.map_err(blame)?;
    let described = client.prepare(query).await.map_err(blame)?;
    let mut columns: Vec<_> = described.columns().iter().map(|it| (fold(it.name()), found(it.type_()))).collect();
    distinct_names(columns.iter().map(|(name, _)| name))?;
    if columns.is_empty() {
        return Err(Error::Invalid("`query` gives no columns; write a `select`".to_owned()));
    }
    let list = |suffix| (0..columns.len()).map(|number| format!("c{number}{suffix}")).collect::<Vec<_>>().join(", ");
    let as_text = format!("select {} from ({query}\n) as result ({})", list("::text"), list(""));
    let rows = client.query_raw(&as_text, values).await.map_err(blame)?;

    let (mut spool, plain) = (Spool::new(), TableSpec::default());
    let mut chunks = pin!(rows.try_chunks(BATCH_ROWS));
    while let Some(rows) = chunks.try_next().await.map_err(|error| blame(error.1))? {
        let mut arrays = Vec::new();
        for (position, (_, found)) in columns.iter_mut().enumerate() {
            let cells = rows.iter().map(|row| row.try_get::<_, Option<&str>>(position));
            let cells: StringArray = cells.collect::<Result<_, _>>().map_err(blame)?;
            if let Found::Cells(profile) = found {
                cells.iter().flatten().for_each(|cell| profile.observe(cell, 0, &plain));
            }
            arrays.push(Arc::new(cells) as ArrayRef);
        }
        spool.push(rows.len(), &arrays)?;
    }
    Ok(Fragment { name, columns, constants: Vec::new(), rows: Box::new(spool) })
}

fn found(own: &Type) -> Found {
    Found::Typed(match *own {
        Type::BOOL => DataType::Boolean,
        Type::INT2 | Type::INT4 => DataType::Int32,
        Type::INT8 => DataType::Int64,
        Type::FLOAT4 => DataType::Float32,
        Type::FLOAT8 => DataType::Float64,
        Type::DATE => DataType::Date32,
        Type::TIMESTAMP | Type::TIMESTAMPTZ => TIMESTAMP,
        // Only its values tell whether it holds prices, or identifiers too long for a float.
        Type::NUMERIC => return Found::Cells(Box::<Profile>::default()),
        _ => DataType::Utf8,
    })
}

async fn connect(server: &Connection) -> Result<Client> {
    // The client always verifies a certificate, so `require` means what `verify-full` does.
    let url = server.url()?.as_str().replace("sslmode=verify-full", "sslmode=require");
    let mut config: Config = url.parse().map_err(|error| Error::Invalid(describe(&error)))?;
    if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
        config.password(password);
    }
    config.connect_timeout(config.get_connect_timeout().copied().unwrap_or(Duration::from_secs(30)));
    if let Ok((tls, _)) = MakeRustlsConnect::with_native_certs() {
        match config.connect(tls).await {
            Ok((client, connection)) => {
                tokio::spawn(connection);
                return Ok(client);
            }
            // Like libpq, `prefer` goes on without TLS when the handshake fails.
            Err(error) if config.get_ssl_mode() == SslMode::Prefer && error.to_string().contains("TLS") => {
                tracing::warn!("{server}: {}; connecting without TLS, which sslmode=require forbids", describe(&error));
            }
            Err(error) => return Err(blame(error)),
        }
    }
    let (client, connection) = config.connect(NoTls).await.map_err(blame)?;
    tokio::spawn(connection);
    Ok(client)
}

fn describe(error: &tokio_postgres::Error) -> String {
    error.source().map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}"))
}

fn blame(error: tokio_postgres::Error) -> Error {
    // The SQLSTATE classes of connections, rollbacks, resources, shutdowns and the server's own faults.
    const TRANSIENT: [&str; 6] = ["08", "40", "53", "57", "58", "XX"];
    match error.as_db_error() {
        Some(refusal) if !TRANSIENT.iter().any(|class| refusal.code().code().starts_with(class)) => {
            Error::Invalid(refusal.to_string())
        }
        None if describe(&error).ends_with("password missing") => {
            Error::Invalid("the server wants a password; set PGPASSWORD".to_owned())
        }
        _ => Error::Fault(describe(&error)),
    }
}

/// Turns each `$name` into a numbered parameter, and gives the values in their order.
fn number_variables(query: &str, vars: &BTreeMap<String, Scalar>) -> Result<(String, Vec<AsText>)> {
    let tokens = Tokenizer::new(&PostgreSqlDialect {}, query).tokenize_with_location();
    let tokens = tokens.or_invalid("cannot parse `query`")?;
    let lines: Vec<&str> = query.split_inclusive('\n').collect();
    let (mut numbered, mut values, mut copied) = (String::new(), Vec::new(), 0);
    for token in tokens.iter().filter(|token| matches!(token.token, Token::Placeholder(_) | Token::SemiColon)) {
        let (text, line, column) =
            (token.to_string(), token.span.start.line as usize, token.span.start.column as usize);
        let before = lines[..line - 1].iter().map(|line| line.len());
        let start: usize = before.chain(lines[line - 1].chars().take(column - 1).map(char::len_utf8)).sum();
        let replacement = match text.strip_prefix('$') {
            Some(name) => {
                values.push(AsText(variable(vars, name)?.to_string()));
                format!("${}", values.len())
            }
            // The query is to stand in brackets, where a closing `;` cannot.
            None if text == ";" => String::new(),
            None => continue,
        };
        numbered += &query[copied..start];
        numbered += &replacement;
        copied = start + text.len();
    }
    Ok((numbered + &query[copied..], values))
}

/// A parameter that the server reads as whatever type its place calls for.
#[derive(Debug)]
struct AsText(String);

impl ToSql for AsText {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn std::error::Error + Sync + Send>> {
        out.extend_from_slice(self.0.as_bytes());
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        Format::Text
    }

    to_sql_checked!();
}
