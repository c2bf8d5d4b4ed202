//! The physical plan of a request, which each member of a team runs.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::Schema;
use ballista_core::serde::{BallistaCodec, BallistaLogicalExtensionCodec, BallistaPhysicalExtensionCodec};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use datafusion_proto::physical_plan::{
    ComposedPhysicalExtensionCodec, PhysicalExtensionCodec, PhysicalProtoConverterExtension,
};

use super::calls::{Task, encode};

/// A leaf with one partition for each member. It yields no rows: a task's output would die with its executor, so a
/// worker sends its replies to the coordinator itself.
#[derive(Debug)]
pub struct TaskExec {
    pub task: Task,
    properties: Arc<PlanProperties>,
}

impl TaskExec {
    pub fn new(task: Task) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::new(Schema::empty())),
            Partitioning::UnknownPartitioning(task.team.members.len()),
            EmissionType::Final,
            Boundedness::Bounded,
        );
        Self { task, properties: Arc::new(properties) }
    }

    /// The leaf of a stage, beneath the shuffle writer that Ballista puts on top.
    pub fn of_stage(stage: &Arc<dyn ExecutionPlan>) -> Result<&Self> {
        let leaf = stage.children().into_iter().find_map(|child| child.downcast_ref());
        leaf.ok_or_else(|| DataFusionError::Plan("only TaskExec runs on this cluster".into()))
    }
}

impl DisplayAs for TaskExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "TaskExec: request={}", self.task.id.number)
    }
}

impl ExecutionPlan for TaskExec {
    fn name(&self) -> &str {
        "TaskExec"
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
        Err(DataFusionError::Plan("a TaskExec runs only in a worker, together with its team".into()))
    }
}

/// Ships Ballista's plan nodes and ours.
pub fn codec() -> BallistaCodec {
    let codecs: Vec<Arc<dyn PhysicalExtensionCodec>> =
        vec![Arc::new(TaskCodec), Arc::new(BallistaPhysicalExtensionCodec::default())];
    BallistaCodec::new(
        Arc::new(BallistaLogicalExtensionCodec::default()),
        Arc::new(ComposedPhysicalExtensionCodec::new(codecs)),
    )
}

#[derive(Debug)]
struct TaskCodec;

impl PhysicalExtensionCodec for TaskCodec {
    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        buffer: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let plan = node.downcast_ref::<TaskExec>().ok_or_else(|| DataFusionError::Plan(node.name().into()))?;
        buffer.extend(encode(&plan.task));
        Ok(())
    }

    fn try_decode(
        &self,
        buffer: &[u8],
        _: &[Arc<dyn ExecutionPlan>],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let task = postcard::from_bytes(buffer).map_err(|error| DataFusionError::External(error.into()))?;
        Ok(Arc::new(TaskExec::new(task)))
    }
}
