//! Tables, the relations between them, and the PolyStar: how each table looks from one observation.

mod axes;
mod catalog;
mod polystar;
mod relations;

pub use catalog::{Catalog, Column, ColumnType, Table, TableId};
pub use polystar::{Class, PolyStar};
pub use relations::{Origin, Relation, RelationId, Relations, Route, Routes};
