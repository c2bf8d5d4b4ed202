//! The physical plan of a request, which is run on each of a range of shards.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::Schema;
use ballista_core::serde::{BallistaCodec, BallistaLogicalExtensionCodec, BallistaPhysicalExtensionCodec};
use bytes::Bytes;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use datafusion_proto::physical_plan::{
    ComposedPhysicalExtensionCodec, PhysicalExtensionCodec, PhysicalProtoConverterExtension,
};

use super::messages::{RequestId, encode};

/// A leaf with one partition per shard. It yields no rows: a task's output would die with its executor, so a
/// worker sends its replies to the coordinator itself.
#[derive(Debug)]
pub struct ShardsExec {
    pub id: RequestId,
    pub request: Bytes,
    shards: Range<u32>,
    properties: Arc<PlanProperties>,
}

impl ShardsExec {
    pub fn new(id: RequestId, request: Bytes, shards: Range<u32>) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::new(Schema::empty())),
            Partitioning::UnknownPartitioning(shards.len()),
            EmissionType::Final,
            Boundedness::Bounded,
        );
        Self { id, request, shards, properties: Arc::new(properties) }
    }

    /// The leaf of a stage, beneath the shuffle writer that Ballista puts on top.
    pub fn of_stage(stage: &Arc<dyn ExecutionPlan>) -> Result<&Self> {
        let leaf = stage.children().into_iter().find_map(|child| child.downcast_ref());
        leaf.ok_or_else(|| DataFusionError::Plan("only ShardsExec runs on this cluster".into()))
    }

    pub fn shards(&self) -> Range<u32> {
        self.shards.clone()
    }

    pub fn shard(&self, partition: usize) -> u32 {
        self.shards.start + partition as u32
    }
}

impl DisplayAs for ShardsExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "ShardsExec: request={}, shards={:?}", self.id.number, self.shards)
    }
}

impl ExecutionPlan for ShardsExec {
    fn name(&self) -> &str {
        "ShardsExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        Err(DataFusionError::Plan("a worker runs the partitions of a ShardsExec together, not one by one".into()))
    }
}

/// Ships Ballista's plan nodes and ours.
pub fn codec() -> BallistaCodec {
    let codecs: Vec<Arc<dyn PhysicalExtensionCodec>> =
        vec![Arc::new(ShardsCodec), Arc::new(BallistaPhysicalExtensionCodec::default())];
    BallistaCodec::new(
        Arc::new(BallistaLogicalExtensionCodec::default()),
        Arc::new(ComposedPhysicalExtensionCodec::new(codecs)),
    )
}

#[derive(Debug)]
struct ShardsCodec;

impl PhysicalExtensionCodec for ShardsCodec {
    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        buffer: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let plan = node.downcast_ref::<ShardsExec>().ok_or_else(|| DataFusionError::Plan(node.name().into()))?;
        buffer.extend(encode(&(plan.id, &plan.shards)));
        buffer.extend_from_slice(&plan.request);
        Ok(())
    }

    fn try_decode(
        &self,
        buffer: &[u8],
        _: &[Arc<dyn ExecutionPlan>],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let ((id, shards), request) =
            postcard::take_from_bytes(buffer).map_err(|error| DataFusionError::External(error.into()))?;
        Ok(Arc::new(ShardsExec::new(id, Bytes::copy_from_slice(request), shards)))
    }
}
