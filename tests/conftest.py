from hypothesis.internal.conjecture import providers

# Even with `derandomize`, Hypothesis mixes in constants from whichever of our modules are loaded.
# A property test would then get other examples after other tests, and it has no setting for that.
assert hasattr(providers, "is_local_module_file")
providers.is_local_module_file = lambda path: False
