"""What happens to the runs on a feed when it is closed, or its ``with`` block is left."""

import jax

from tilerun._feeds import native
from tilerun._feeds.native import Excuse, NativeFeed
from tilerun._interrupt import PATIENCE_AT_A_FEED
from tilerun._launches import Launches, Run, effectful_runs, wait_until

# The seconds after which a run that waits for room in the block's outfeed has lost its reader.
_PATIENCE_FOR_ROOM = 0.5


def close(feed: NativeFeed) -> None:
    """That is how a loop on an endless feed is stopped. Any other run that it stops has failed."""
    stops_loops = feed.is_endless and all(run.has_unbounded_loop for run in _runs_on(feed))
    feed.close(Excuse.NOTHING_LOST if stops_loops else Excuse.NONE)


def leave(feed: NativeFeed, error_type: object) -> None:
    try:
        if error_type is None:
            _await_runs(feed)
            feed.close()
            feed.raise_failure(even_if_seen=False)
        elif error_type is KeyboardInterrupt:
            _wind_down(feed)
    finally:
        feed.close(Excuse.USER_KNOWS)  # If it is still open, an exception is on its way.


def _runs_on(feed: NativeFeed) -> list[Run]:
    return [run for run in effectful_runs() if feed.handle in run.feeds]


def _await_runs(feed: NativeFeed) -> None:
    if feed.closed:
        return
    launches = Launches()

    def is_stalled() -> bool:
        others = native.used_by(effectful_runs())  # Their reader may be the code after this block.
        return feed.is_unread(_PATIENCE_FOR_ROOM) or any(
            other.is_unread(PATIENCE_AT_A_FEED) for other in others
        )

    wait_until(lambda: launches.ended() or is_stalled())
    if launches.ended():
        return
    stopped = _runs_on(feed)
    if all(_never_ends(run) for run in stopped):
        feed.close(Excuse.NOTHING_LOST)
    elif feed.is_unread(0):
        raise jax.errors.JaxRuntimeError(
            f"RESOURCE_EXHAUSTED: {feed.describe_unread()}, so {stopped[0].program} was stopped at "
            "the end of the `with` block; read it inside the block, or raise capacity_bytes"
        )


def _never_ends(run: Run) -> bool:
    return run.asks_has_next and any(feed.is_endless for feed in native.used_by([run]))


def _wind_down(feed: NativeFeed) -> None:
    """After Ctrl-C, lets the feed's runs end with their results, for a handler to save."""
    if feed.closed or not (runs := _runs_on(feed)):
        return
    feeds = native.used_by(runs)
    for used in feeds:
        if used.is_infeed:
            used.cut_short()

    def is_over() -> bool:
        is_stuck = any(used.wait().seconds > PATIENCE_AT_A_FEED for used in feeds)
        return is_stuck or all(run.number > runs[-1].number for run in _runs_on(feed))

    wait_until(is_over)
