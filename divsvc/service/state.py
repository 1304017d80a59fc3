"""What every group of the service's calls works on."""

from functools import cached_property
from typing import TYPE_CHECKING

from divsvc.storage.followed import FollowedDatabase

if TYPE_CHECKING:
    from divsvc.features.loaded import FeatureCache
    from divsvc.service.serving.follower import Follower


class ServiceState:
    database: FollowedDatabase

    @cached_property
    def _cache(self) -> "FeatureCache":
        from divsvc.features.loaded import FeatureCache

        return FeatureCache()

    @cached_property
    def _follower(self) -> "Follower":
        from divsvc.service.serving.follower import Follower

        return Follower(self.database, self._cache)

    def _drop_caches(self) -> None:
        vars(self).pop("_cache", None)
        follower = vars(self).pop("_follower", None)
        if follower is not None:
            follower.close()
