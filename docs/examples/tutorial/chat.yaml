name: chat
request: {method: POST, path: /chats}
resume:
  path: /chats/{stream}/events
  stream: data.chat
  carrier: {header: Last-Event-ID}
events: {terminal: done}
