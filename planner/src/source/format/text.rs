//! Turns the bytes of a text file into UTF-8, with LF for every kind of line end.

use std::io::{self, BufRead, BufReader, Read};

use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};

use crate::error::{Context, Result};
use crate::job::TableSpec;

const BUFFER: usize = 1 << 16;

pub(super) fn open(file: std::fs::File, compression: FileCompressionType, spec: &TableSpec) -> Result<impl BufRead> {
    let bytes = BufReader::with_capacity(BUFFER, compression.convert_read(file).or_invalid("cannot decompress it")?);
    let stated = spec.encoding.as_ref().and_then(|label| Encoding::for_label(label.as_bytes()));
    let decoder = Some(stated.unwrap_or(UTF_8).new_decoder());
    Ok(BufReader::with_capacity(BUFFER, Strict { bytes, decoder, line: 1, after_cr: false }))
}

/// Fails on bytes that the encoding does not have. Replacing them, as is usual, could make two keys one.
struct Strict<R> {
    bytes: R,
    /// Gone once the input has ended.
    decoder: Option<Decoder>,
    line: usize,
    after_cr: bool,
}

impl<R> Strict<R> {
    /// Rewrites CRLF and CR as LF in place, so that a quoted line break is the same text from any system.
    fn unify_line_ends(&mut self, text: &mut [u8]) -> usize {
        let mut length = 0;
        for index in 0..text.len() {
            let byte = text[index];
            if byte != b'\n' || !self.after_cr {
                text[length] = if byte == b'\r' { b'\n' } else { byte };
                self.line += usize::from(text[length] == b'\n');
                length += 1;
            }
            self.after_cr = byte == b'\r';
        }
        length
    }
}

impl<R: BufRead> Read for Strict<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = &mut self.decoder {
            let input = self.bytes.fill_buf()?;
            let last = input.is_empty();
            let (result, read, written) = decoder.decode_to_utf8_without_replacement(input, out, last);
            self.bytes.consume(read);
            let encoding = decoder.encoding().name();
            let written = self.unify_line_ends(&mut out[..written]);
            if let DecoderResult::Malformed(..) = result {
                return Err(io::Error::other(format!(
                    "line {} is not {encoding}; set the table's `encoding`, as in encoding = \"windows-1252\"",
                    self.line
                )));
            }
            if last {
                self.decoder = None;
            }
            if written > 0 {
                return Ok(written);
            }
        }
        Ok(0)
    }
}
