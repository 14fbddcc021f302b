"""A results folder as documents in Elasticsearch and a dashboard in Kibana."""
