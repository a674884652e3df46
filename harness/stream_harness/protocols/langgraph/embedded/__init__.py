"""The embedded server's LangGraph routes, which play golden traces."""
