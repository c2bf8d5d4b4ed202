//! Flight SQL's questions about the catalogue and the server.

use arrow::array::RecordBatch;
use arrow_flight::error::FlightError;
use arrow_flight::sql::metadata::{SqlInfoData, SqlInfoDataBuilder};
use arrow_flight::sql::{Command, SqlInfo, SqlSupportedTransaction};

use super::question::Description;
use super::wire;
use crate::sql::{CATALOG, Failure, SCHEMAS, TableName};

const TABLE_TYPE: &str = "TABLE";

pub(super) fn is_about_tables(command: &Command) -> bool {
    matches!(command, Command::CommandGetTables(_))
}

pub(super) fn answer(command: Command, tables: &[(TableName, Description)]) -> Result<RecordBatch, Failure> {
    let answer = match command {
        Command::CommandGetCatalogs(command) => {
            let mut rows = command.into_builder();
            rows.append(CATALOG);
            rows.build()
        }
        Command::CommandGetDbSchemas(command) => {
            let mut rows = command.into_builder();
            SCHEMAS.iter().for_each(|schema| rows.append(CATALOG, schema));
            rows.build()
        }
        Command::CommandGetTables(command) => {
            let mut rows = command.into_builder();
            let appended = tables.iter().try_for_each(|(name, table)| {
                rows.append(CATALOG, &name.schema, &name.table, TABLE_TYPE, &wire::schema(&table.schema))
            });
            appended.and_then(|()| rows.build())
        }
        Command::CommandGetTableTypes(command) => {
            let mut rows = command.into_builder();
            rows.append(TABLE_TYPE);
            rows.build()
        }
        Command::CommandGetSqlInfo(command) => server_info().and_then(|info| command.into_builder(&info).build()),
        other => return Err(Failure::Unsupported(other.type_url().rsplit('.').next().unwrap_or_default().to_owned())),
    };
    answer.map_err(|error| Failure::Invalid(error.to_string()))
}

fn server_info() -> Result<SqlInfoData, FlightError> {
    let mut info = SqlInfoDataBuilder::new();
    info.append(SqlInfo::FlightSqlServerName, "Adsl");
    info.append(SqlInfo::FlightSqlServerVersion, env!("CARGO_PKG_VERSION"));
    info.append(SqlInfo::FlightSqlServerArrowVersion, arrow::ARROW_VERSION);
    info.append(SqlInfo::FlightSqlServerReadOnly, true);
    info.append(SqlInfo::FlightSqlServerSql, true);
    info.append(SqlInfo::FlightSqlServerSubstrait, false);
    info.append(SqlInfo::FlightSqlServerTransaction, SqlSupportedTransaction::None as i32);
    info.append(SqlInfo::FlightSqlServerCancel, false);
    info.append(SqlInfo::SqlDdlCatalog, false);
    info.append(SqlInfo::SqlDdlSchema, false);
    info.append(SqlInfo::SqlDdlTable, false);
    info.append(SqlInfo::SqlIdentifierQuoteChar, "\"");
    info.build()
}
