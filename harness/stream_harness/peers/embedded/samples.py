from stream_harness.protocols.yaml.samples import samples_of

__all__ = ["samples_of"]
