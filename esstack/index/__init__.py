"""Elasticsearch: the connection, the local server, requests, and building and changing an index."""
