"""The streaming APIs of the LangGraph Agent Server."""
