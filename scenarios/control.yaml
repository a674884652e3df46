about: No fault. What fails here is reported once, and that call is tried no further.
calls: [streams, projections, results]
