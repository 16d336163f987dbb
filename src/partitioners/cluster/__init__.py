"""Every look-up in a cluster: counts, ids, topic configs, watermarks and groups."""
