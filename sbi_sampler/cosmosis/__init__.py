"""The CosmoSIS plug-in. Every CosmoSIS workaround lives here."""
