about: Cut mid-stream, resume from the last id, and miss nothing.
faults: ["cut:event=4,at={at},how={how}"]
vary:
  at: [end, data, blank, utf8, crlf]
  how: [fin, rst, eof]
