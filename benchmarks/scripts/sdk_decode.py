"""Parses a pickled list of chunks as langgraph_sdk does, and prints its events and CPU seconds."""

import pickle
import sys
import time

from langgraph_sdk.sse import BytesLineDecoder, SSEDecoder

with open(sys.argv[1], "rb") as file:
    chunks = pickle.load(file)
began, lines, decoder, events = time.process_time(), BytesLineDecoder(), SSEDecoder(), 0
for chunk in chunks:
    for line in lines.decode(chunk):
        events += decoder.decode(bytes(line).rstrip(b"\n")) is not None
print(events, time.process_time() - began)
