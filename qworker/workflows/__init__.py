"""Chains and batches. `store/lua/helpers/flows.lua` moves them along."""

from qworker.workflows.handles import BatchHandle, ChainHandle, FlowState, look
from qworker.workflows.plans import Batch, Chain, Member

__all__ = ["Batch", "BatchHandle", "Chain", "ChainHandle", "FlowState", "Member", "look"]
