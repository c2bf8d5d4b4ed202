//! Columns that are worked out from a whole table before training.

use crate::ir::Node;
use crate::star::TableId;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Derived {
    /// One of two 24-bit words of a hash of the job's seed and the row's key. Each is exact in an `f32`.
    KeyDigest(u8),
    /// 0, 1, 2, … in key order.
    RowNumber,
    /// The table's side of the best product of two vectors for a matrix; NaN for a row with no cell.
    Factor(Matrix),
}

/// The average of `value` for each pair of rows of two tables. All nodes are on one axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Matrix {
    pub tables: [TableId; 2],
    pub row: Node,
    pub column: Node,
    pub value: Node,
    /// 1 for the elements that count.
    pub counted: Node,
}
