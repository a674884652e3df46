"""The least that makes mitmdump stream a response and visit each event. It records nothing."""


def responseheaders(flow):
    rest = b""
    flow.metadata["events"] = 0

    def visit(chunk):
        nonlocal rest
        *events, rest = (rest + chunk).split(b"\n\n")
        for event in events:
            flow.metadata["events"] += b"data:" in event
        return chunk

    flow.response.stream = visit
