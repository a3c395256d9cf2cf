"""The document of `pgaio compare`."""
