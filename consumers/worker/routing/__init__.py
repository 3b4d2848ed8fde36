"""Bringing each message to the one partition that holds its meter, in the order in which it was written.

While every message is in its meter's home, it is served where it lies. Once one strays, the feed is *mixed* for a day.
Every partition, as a *source*, then forwards all its messages through the group's detour topic, and each home merges
what the sources have sent it. docs/feeds.md has the rules.
"""
