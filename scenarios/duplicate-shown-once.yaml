about: The same id twice is shown once.
faults: ["duplicate:event=4,after={after}"]
vary:
  after: [0, 2]
