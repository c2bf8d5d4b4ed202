//! `adsl-coordinator serve`, and a client of it.

use std::io::{Read, Write};
use std::process::Command;
use std::time::{Duration, Instant};

use adsl_cluster::net::{ClientFlags, Connection, Token};
use arrow::array::RecordBatch;
use arrow_flight::FlightDescriptor;
use arrow_flight::decode::FlightRecordBatchStream;
use arrow_flight::flight_service_client::FlightServiceClient;
use arrow_flight::sql::{CommandStatementQuery, ProstMessageExt};
use futures::TryStreamExt;
use prost::Message;
use serde_json::Value;
use tonic::Status;

use super::process::PATIENCE;
use super::{Background, Run};

pub struct Server {
    pub process: Background,
    pub address: String,
    pub connection: Connection,
}

impl Server {
    pub const TOKEN: &str = "sesame";

    /// Starts a `serve` command on a free port, behind [`Self::TOKEN`].
    pub fn start(command: &mut Command, client: &ClientFlags) -> Self {
        let process = command.args(["--listen", "127.0.0.1:0"]).env("ADSL_TOKEN", Self::TOKEN).start();
        let address = process.wait_for("Flight SQL on ");
        let connection = client.connect(&address, Token::new(Self::TOKEN).unwrap()).unwrap();
        Self { process, address, connection }
    }

    pub async fn stream(&self, sql: &str) -> Result<FlightRecordBatchStream, Status> {
        let mut client = FlightServiceClient::new(self.connection.clone());
        let statement = CommandStatementQuery { query: sql.to_owned(), transaction_id: None };
        let info = client.get_flight_info(FlightDescriptor::new_cmd(statement.as_any().encode_to_vec())).await?;
        let messages = client.do_get(info.into_inner().endpoint.remove(0).ticket.unwrap()).await?.into_inner();
        Ok(FlightRecordBatchStream::new_from_flight_data(messages.err_into()))
    }

    /// The rows of a result, as JSON objects.
    pub async fn rows(&self, sql: &str) -> Result<Value, Status> {
        let batches: Vec<RecordBatch> = self.stream(sql).await?.try_collect().await?;
        let mut writer = arrow::json::ArrayWriter::new(Vec::new());
        writer.write_batches(&batches.iter().collect::<Vec<_>>()).unwrap();
        writer.finish().unwrap();
        Ok(serde_json::from_slice(&writer.into_inner()).unwrap())
    }

    pub async fn wait_for_metric(&self, line: &str) {
        let start = Instant::now();
        while !self.metrics().contains(line) {
            assert!(start.elapsed() < PATIENCE, "no `{line}` in:\n{}", self.metrics());
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    pub fn metrics(&self) -> String {
        let mut socket = std::net::TcpStream::connect(&self.address).unwrap();
        write!(socket, "GET /metrics HTTP/1.0\r\nauthorization: Bearer {}\r\n\r\n", Self::TOKEN).unwrap();
        let mut response = String::new();
        socket.read_to_string(&mut response).unwrap();
        response
    }
}
