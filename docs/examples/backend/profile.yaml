name: my-chat
request: {method: POST, path: /chats, body: {prompt: Count}}
resume:
  path: /chats/{stream}/events
  stream: data.chat
  carrier: {header: Last-Event-ID}
events: {terminal: done, failure: error}
