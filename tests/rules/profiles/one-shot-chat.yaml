name: one-shot-chat
request: {method: POST, path: /chats, body: {prompt: Say hello.}}
events: {first: start, terminal: done, failure: error}
text:
  - {delta: data.text, delta_in: token}
