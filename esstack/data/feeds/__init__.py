"""The exports of shop systems, in which several rows make one product."""

from esstack.data.feeds.merchant import MERCHANT
from esstack.data.feeds.shopify import SHOPIFY
from esstack.data.feeds.woocommerce import WOOCOMMERCE

FEEDS = {feed.name: feed for feed in (SHOPIFY, WOOCOMMERCE, MERCHANT)}
