name: replaying-chat
request: {method: POST, path: /chats, body: {prompt: Say hello.}}
resume:
  path: /chats/{stream}/events
  stream: data.chat
events: {first: start, terminal: done, failure: error}
text:
  - {delta: data.text, delta_in: token}
