"""What the rules and the SDKs read in LangGraph's requests and events."""

from stream_harness.model.needs import Needs, names

NEEDS = Needs(
    query=names("stream_mode stream_modes cancel_on_disconnect action wait subgraphs"),
    paths=frozenset({"/(threads|runs)/"}),
    body=names(
        """
        id method channels namespaces depth since
        params.channels params.namespaces params.namespace params.depth params.since
        params.run_id params.interrupt_id params.subscription_id params.assistant_id
        assistant_id thread_id stream_mode stream_subgraphs stream_resumable on_disconnect
        on_completion multitask_strategy if_exists if_not_exists
        """
    ),
    values=names(
        """
        event_id seq timestamp namespace method index run_id thread_id
        langgraph_node langgraph_step chunk_position applied_through_seq
        input_tokens total_tokens
        """
    ),
    words=names(
        """
        __error__ __interrupt__ additional_kwargs args attempt cause channels checkpoint
        checkpoint_id checkpoint_ns checkpoints config configurable created_at custom debug
        fields graph_name interrupt_id interrupts invalid_tool_calls lifecycle
        langgraph_checkpoint_ns langgraph_path langgraph_triggers meta metadata next node
        no_such_run ns output_tokens parent_checkpoint parent_id path payload reason reasoning
        response_metadata source state step subscription_id tags tasks tool_call_chunks
        tool_call_id tool_calls tool_name tools triggers trigger_call_id updates
        texts usage_metadata values AIMessage AIMessageChunk HumanMessage ToolMessage
        """
    ),
)
