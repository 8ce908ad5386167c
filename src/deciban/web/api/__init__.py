"""The API's handlers: functions from a typed request to a typed response, independent of HTTP."""
