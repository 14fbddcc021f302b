"""Servers, proxies and stand-ins that tests share."""
