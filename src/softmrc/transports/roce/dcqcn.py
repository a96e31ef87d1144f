# cython: cpow=True
"""DCQCN's rate control. Its timers make no events: it catches up with them when it is asked."""

from softmrc.protocol import codes
from softmrc.transports.roce.profiles import DcqcnOptions

_PER_PICOSECOND = 8e12  # bits per second in a byte per picosecond


class DcqcnSettings:
    """Rates are bytes per picosecond."""

    def __init__(self, options: DcqcnOptions, link_rate: int) -> None:
        self.line_rate = link_rate / _PER_PICOSECOND
        self.additive = options.additive / _PER_PICOSECOND
        self.hyper = options.hyper / _PER_PICOSECOND
        self.min_rate = min(options.min_rate, link_rate) / _PER_PICOSECOND
        self.g = options.g
        self.alpha_period = options.alpha_period
        self.cut_interval = options.cut_interval
        self.increase_period = options.increase_period
        self.byte_counter = options.byte_counter
        self.fast_steps = options.fast_steps


class Dcqcn:
    """One QP's. It starts at the line rate, with alpha at 1, and its timers start at the first CNP."""

    def __init__(self, settings: DcqcnSettings) -> None:
        self.rate = self._target = settings.line_rate
        self.alpha = 1.0
        self.increase_at = codes.NEVER
        self._settings = settings
        self._alpha_tick = codes.NONE  # of the last CNP
        self._cut_at = codes.NONE
        self._timer_steps = self._byte_steps = self._bytes = 0

    def handle_cnp(self, now: int) -> None:
        settings = self._settings
        self.catch_up(now)
        tick = now // settings.alpha_period
        follows_paper = settings.byte_counter > 0
        if self._alpha_tick != codes.NONE and tick > self._alpha_tick:
            self.alpha *= (1 - settings.g) ** float(tick - self._alpha_tick - 1)
            if not follows_paper:
                self.alpha += settings.g * (1 - self.alpha)
        self._alpha_tick = tick
        if self._cut_at != codes.NONE and now - self._cut_at < settings.cut_interval:
            return
        # NICs keep the target through a run of cuts, and so recover further.
        if follows_paper or self._timer_steps > 0:
            self._target = self.rate
        self.rate = max(self.rate * (1 - self.alpha / 2), settings.min_rate)
        if follows_paper:
            self.alpha += settings.g * (1 - self.alpha)
        self._cut_at = now
        self._timer_steps = self._byte_steps = self._bytes = 0
        self.increase_at = now + settings.increase_period

    def note_sent(self, size: int) -> None:
        if self._settings.byte_counter > 0 and self.increase_at != codes.NEVER:
            self._bytes += size
            if self._bytes >= self._settings.byte_counter:
                self._bytes = 0
                self._increase()
                self._byte_steps += 1

    def catch_up(self, now: int) -> None:
        while self.increase_at <= now:
            self._increase()
            self._timer_steps += 1
            self.increase_at += self._settings.increase_period
            if self.rate > 0.9999 * self._settings.line_rate:
                self.rate = self._settings.line_rate
                self.increase_at = codes.NEVER

    def _increase(self) -> None:
        settings = self._settings
        beyond = self._timer_steps - settings.fast_steps
        if settings.byte_counter > 0 and min(self._timer_steps, self._byte_steps) > settings.fast_steps:
            self._target += settings.hyper * (min(self._timer_steps, self._byte_steps) - settings.fast_steps)
        elif settings.byte_counter == 0 and beyond > 0:
            self._target += settings.hyper
        elif max(self._timer_steps, self._byte_steps) >= settings.fast_steps:
            self._target += settings.additive
        self._target = min(self._target, settings.line_rate)
        self.rate = (self.rate + self._target) / 2
