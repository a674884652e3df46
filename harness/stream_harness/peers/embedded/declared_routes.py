from stream_harness.protocols.yaml.routes import base_path

__all__ = ["base_path"]
