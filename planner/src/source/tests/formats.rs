//! The same rows in each format.

use arrow::array::{Date32Array, Float64Array, Int64Array};
use arrow::ipc::writer::{FileWriter, StreamWriter};
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use futures::StreamExt;

use super::*;

const ROWS: &str = "id:Int64 day:Date32 price:Float64 | 1 2025-01-13 1.234 | 2 2025-02-03 ∅";

async fn read(name: &str, bytes: impl AsRef<[u8]>, options: &str) -> String {
    let folder = Folder::with(&[]);
    folder.write(name, bytes);
    folder.show(&format!("[tables.T]\npath = '{name}'\nkey = ['id']\n{options}")).await
}

#[tokio::test]
async fn compressed_text() {
    const TEXT: &str = "id\tday\tprice\n1\t2025-01-13\t1.234\n2\t2025-02-03\t\n";
    for (name, compression) in [("t.tsv.gz", FileCompressionType::GZIP), ("t.TSV.zst", FileCompressionType::ZSTD)] {
        let packed = compression.convert_to_compress_stream(futures::stream::iter([Ok(TEXT.into())]).boxed()).unwrap();
        let packed = packed.try_collect::<Vec<_>>().await.unwrap().concat();
        assert_eq!(read(name, &packed, "").await, ROWS);
        assert_has(&read(name, &packed[..packed.len() - 6], "").await, "cannot read it");
    }
    assert_eq!(read("export", TEXT, "format = 'tsv'").await, ROWS);
}

#[tokio::test]
async fn arrow_files_and_streams() {
    let batch = RecordBatch::try_from_iter([
        ("id", array(Int64Array::from(vec![1, 2]))),
        ("day", array(Date32Array::from(vec![20101, 20122]))),
        ("price", array(Float64Array::from(vec![Some(1.234), None]))),
    ]);
    let batch = batch.unwrap();
    let mut file = FileWriter::try_new(Vec::new(), batch.schema_ref()).unwrap();
    file.write(&batch).unwrap();
    assert_eq!(read("t.feather", file.into_inner().unwrap(), "").await, ROWS);
    let mut stream = StreamWriter::try_new(Vec::new(), batch.schema_ref()).unwrap();
    stream.write(&batch).unwrap();
    assert_eq!(read("t.arrow", stream.into_inner().unwrap(), "").await, ROWS);
}

#[tokio::test]
async fn json_lines() {
    let text = r#"{"id": 2, "day": "2025-02-03"}

                  {"Day": "2025-01-13", "price": 1.234, "id": 1}"#;
    assert_eq!(read("t.jsonl", text, "").await, ROWS);
    let long = r#"{"id": 123456789012345678901, "x": null, "y": [1]}"#;
    assert_eq!(read("t.jsonl", long, "").await, "id:Text x:Float64 y:Text | 123456789012345678901 ∅ [1]");
    assert_has(&read("t.json", "[{\"id\": 1}]", "").await, "line 1 is not one whole JSON object");
    assert_has(&read("t.jsonl", "{\"id\": 1, \"id\": 2}", "").await, "two columns named `id`");
}

#[tokio::test]
async fn workbooks() {
    // `Sales` has a title, an empty row, true dates and a `#N/A`. `Notes` has one cell.
    let book = include_bytes!("book.xlsx");
    assert_eq!(read("t.xlsx", book, "sheet = 'sales'").await, ROWS);
    assert_has(&read("t.xlsx", book, "").await, "set `sheet`; choose from `Notes`, `Sales`");
    assert_has(&read("t.xlsx", book, "sheet = 'Sale'").await, "did you mean `Sales`?");
}

#[tokio::test]
async fn a_file_of_another_kind_is_bad_data() {
    for name in ["t.parquet", "t.arrow", "t.xlsx", "t.jsonl", "t.csv.gz"] {
        for text in ["x", "id,x\n1,2\n3,4\n", "PAR1\u{7f}\u{7f}\0\0PAR1"] {
            assert_has(&read(name, text, "").await, &format!("table T: {name}: "));
        }
    }
}
