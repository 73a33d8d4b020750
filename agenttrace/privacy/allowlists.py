"""The headers and query parameters whose values are stored by default."""

import re

ALLOWED_HEADER_PATTERN = re.compile(
    r"""(?x) accept(?:-encoding|-language|-ranges)? | allow | cache-control | connection | date | etag | host | location
    | content-(?:type|length|encoding|disposition|language|range) | last-modified | server | transfer-encoding | upgrade
    | user-agent | vary | via | traceparent | originator | version | x-app | x-title | cf-ray | operation-location
    | retry-after.* | x-should-retry | .*rate-?limit.* | .*request-?id | .*correlation-id
    | .*(?:session|conversation|thread)[-_]id
    | x-stainless-.* | x-agenttrace-.* | openai-(?:beta|version|model|processing-ms|poll-after-ms)
    | anthropic-(?:beta|version) | x-goog-api-client | x-goog-upload-(?:status|command|protocol|offset|url)
    | x-amzn-(?:errortype|bedrock-.*) | amz-sdk-(?:request|invocation-id) | x-ms-(?:region|deployment-name)
    | x-litellm-(?:response-cost|model-id|call-id) | x-codex-(?:primary|secondary)-.* | x-envoy-upstream-service-time
    | server-timing"""
)

ALLOWED_QUERY_PARAMETERS = frozenset(
    (
        *("alt", "api-version", "beta", "model", "stream", "format", "intent", "deployment", "client_version"),
        *("limit", "order", "after", "before", "after_id", "before_id", "starting_after", "page", "pagesize"),
        *("include", "include[]", "purpose", "uploadtype", "$alt"),
    )
)
