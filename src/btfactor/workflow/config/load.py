"""A YAML configuration: checked when read, and then turned into a strategy, a market and a result."""

import inspect
import re
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from btfactor.api.funding import NAMED_OPENINGS
from btfactor.api.portfolio import Portfolio
from btfactor.api.settings import DEFAULT_CAPITAL, Settings, settings_among
from btfactor.api.strategy import Strategy
from btfactor.compute.parallel import global_seed
from btfactor.compute.source_files import SourceFile
from btfactor.data.files.spec import DataSpec
from btfactor.data.market import Market
from btfactor.engine.backtest import backtest
from btfactor.engine.blend import OWN_SETTINGS, Blend
from btfactor.errors import InputError
from btfactor.parameters import Parameterised
from btfactor.plain import plain
from btfactor.results.provenance import Provenance
from btfactor.results.result import Result
from btfactor.workflow.config.classes import Classes, anchored
from btfactor.workflow.config.document import Document, Key, Overrides
from btfactor.workflow.config.kept_code import SOURCE, read_source
from btfactor.workflow.config.schema import Configuration, Entry, Sleeve, StudyBlock, checked
from btfactor.workflow.config.space import Space
from btfactor.workflow.disk import file_digest
from btfactor.workflow.manifest import SWEEP_FORMAT, SavedRun, read_manifest, run_manifest, undamaged


def load_config(
    path: "str | Path | Config", data: str | Path | None = None, overrides: Overrides | None = None
) -> "Config":
    """Read and check a YAML file. Data paths start from the folder `data`, by default the file's own.

    A run's or a sweep's folder gives the settings and the code that it was run with.
    `overrides` sets dotted keys: `{"costs.trade_bps": 10}` or `["costs.trade_bps=10"]`.
    """
    if isinstance(path, Config):
        config = path.overridden(overrides) if overrides else path
        return config if data is None else config.overridden(_data_override(data))
    path = Path(path).expanduser()
    if path.is_dir():
        document, kept = _saved_setup(path)
        path /= "config.yaml"
    else:
        document, kept = Document.read(path), ()
    saved = SavedRun.read(path.parent) if path.name == "config.yaml" else None
    if saved and _has_unused_capital(document, saved):
        document = document.overridden({"capital": None})
    document = _spelt_out(document).overridden(overrides or ())
    if data is not None:
        document = document.overridden(_data_override(data))
    return Config(document, path.absolute(), Classes(path.absolute().parent, kept), saved)


def _data_override(data: str | Path) -> dict[str, str]:
    if not (folder := Path(data).expanduser()).is_dir():
        raise InputError(f"--data {data}: no such folder. Give the folder that the data paths start from.")
    return {"data_folder": str(folder.resolve())}


def _has_unused_capital(document: Document, saved: SavedRun) -> bool:
    """Earlier releases wrote out the default capital even where holdings and their cash took its place."""
    if document.values.get("capital") != DEFAULT_CAPITAL or not isinstance(
        document.values.get("initial"), dict
    ):
        return False
    with undamaged(saved.folder):
        written = saved.manifest["inputs"]["configuration"]["capital"]
        return written == DEFAULT_CAPITAL != saved.manifest["about"]["capital"]


def _saved_setup(folder: Path) -> tuple[Document, tuple[SourceFile, ...]]:
    """The settings and the code in a run's folder, or a sweep's."""
    if (manifest := read_manifest(folder, SWEEP_FORMAT)) is not None:
        document = Document.read(folder / "config.yaml")
    elif inputs := (manifest := run_manifest(folder)).get("inputs"):
        # Not its config.yaml, which is there to be edited.
        with undamaged(folder):
            document = Document(dict(inputs["configuration"]), {(): str(folder)})
    else:
        raise InputError(
            f"{folder} was run from Python, on a market that it does not hold, so it cannot be rerun. Its "
            f"settings are in config.yaml, and its code, if any was found, in {SOURCE}/."
        )
    with undamaged(folder):
        return document, read_source(folder, manifest, whole=True)


def _spelt_out(document: Document) -> Document:
    """`strategy: NAME` and `portfolio: NAME` in their long forms, into which parameters can be set."""

    def entry(value: Any) -> Any:
        if isinstance(value, dict) and isinstance(value.get("portfolio"), str):
            return value | {"portfolio": {"rule": value["portfolio"]}}
        return value

    if not (written := document.values.get("strategy")):
        return document
    written = {"class": written} if isinstance(written, str) else written
    written = list(map(entry, written)) if isinstance(written, list) else entry(written)
    return Document(document.values | {"strategy": written}, document.places)


class _Built(NamedTuple):
    """A strategy, with the parameters that were written for it and the settings that are its own."""

    strategy: Strategy
    parameters: dict[str, Any]
    own_settings: dict[str, Any]


class Config:
    """A checked configuration. Its strategy is imported on first use, and its data is read by `market`."""

    def __init__(
        self, document: Document, path: Path, classes: Classes, saved: SavedRun | None = None
    ) -> None:
        self.document = document = _spelt_out(document)
        self.path = path
        self.saved = saved
        """The run that it repeats, if it was read from a run folder or is a variant of a sweep's."""
        self._classes = classes
        # A block whose lines are all commented out is as good as absent.
        written = {key: value for key, value in document.values.items() if value is not None}
        folders = path.parent / Path(str(written.get("data_folder", ""))).expanduser(), path.parent
        for key in "initial", "flows":
            if isinstance(name := written.get(key), str) and name not in NAMED_OPENINGS:
                files = [folder / Path(name).expanduser() for folder in folders]
                written[key] = str(next(filter(Path.exists, files), files[0]))
        self._written = written
        self._checked = checked(Configuration, written, document)
        self.name: str = self._checked.name or path.stem
        self.data: DataSpec = self._checked.data
        self.data_folder = path.parent / Path(self._checked.data_folder or "").expanduser()
        self.sweep: Space | None = self._checked.sweep
        self.study = self._checked.study or StudyBlock()
        self.settings = settings_among(vars(self._checked))
        if self.settings.formulas:
            self._check_formulas(self.settings.formulas)

    def _check_formulas(self, formulas: dict[str, str] | str) -> None:
        from btfactor.features.formulas import parse  # few runs need to load the engine

        parts = (
            [((name,), {name: text}) for name, text in formulas.items()] if isinstance(formulas, dict) else []
        )
        for key, part in [*parts, ((), formulas)]:
            with self.document.blaming(("formulas", *key)):
                parse(part)

    def overridden(self, overrides: Overrides, label: str = "--set") -> "Config":
        """A copy with dotted keys set. Errors in them name `label` as their place."""
        return Config(self.document.overridden(overrides, label), self.path, self._classes, self.saved)

    def variant(self, number: int) -> "Config":
        """One variant of the `sweep:` block, counting from 1."""
        if self.sweep is None:
            raise InputError(f"{self.path} has no sweep block. Give a sweep's folder.")
        variants = self.sweep.variants()
        if not 1 <= number <= len(variants):
            raise InputError(f"There is no variant {number}. Choose from 1 to {len(variants)}.")
        variant = self.with_values(number, variants[number - 1])
        if self.path.name == "config.yaml" and read_manifest(self.path.parent, SWEEP_FORMAT):
            variant.saved = self._saved_variant(number)
        return variant

    def _saved_variant(self, number: int) -> SavedRun | None:
        """As the sweep in this folder ran it, whatever has been overridden since."""
        swept = Config(Document.read(self.path), self.path, self._classes)
        variants = swept.sweep.variants() if swept.sweep else []
        if number > len(variants):
            return None
        written = swept.with_values(number, variants[number - 1]).document.values
        return SavedRun.of_variant(self.path.parent, number, written)

    def with_values(self, number: int, values: dict[str, Any]) -> "Config":
        """The variant that has these values."""
        # A block that is set whole would wipe out a key that had been set inside it.
        outer_first = dict(sorted(values.items(), key=lambda item: item[0].count(".")))
        named = {**outer_first, "name": f"{self.name}-{number}", "sweep": None}
        return self.overridden(named, f"{self.path.name}, varying")

    @cached_property
    def strategy(self) -> Strategy:
        entries = self._checked.strategy
        if entries is None:
            raise InputError(f"{self.path}: there is no 'strategy'. Add one, such as 'strategy: momentum'.")
        if not isinstance(entries, list):
            return self._strategies[0].strategy
        sleeves: list[Any] = []
        by_risk = any(entry.risk_weight is not None for entry in entries)
        for number, ((strategy, _, own), entry) in enumerate(zip(self._strategies, entries, strict=True)):
            weight = entry.risk_weight if by_risk else entry.capital_weight
            if weight is None or (by_risk and entry.capital_weight is not None):
                fault = "'capital_weight' beside a 'risk_weight'"
                if entry.capital_weight is None:
                    fault = "no 'risk_weight'" if by_risk else "no 'capital_weight'"
                raise InputError(
                    f"{self.document.place(('strategy', str(number)))}: strategy.{number} has {fault}. Give "
                    "every strategy a capital_weight, or else every one a risk_weight."
                )
            sleeves.append((strategy, weight, own) if own else (strategy, weight))
        with self.document.blaming(("strategy",)):
            return Blend(sleeves, "risk" if by_risk else "capital")

    @property
    def _entries(self) -> dict[Key, Entry]:
        entries = self._checked.strategy
        if isinstance(entries, list):
            return {("strategy", str(number)): entry for number, entry in enumerate(entries)}
        return {("strategy",): entries}

    @cached_property
    def _strategies(self) -> list[_Built]:
        with self.importing():
            return [self._build(entry, key) for key, entry in self._entries.items()]

    def importing(self) -> AbstractContextManager[None]:
        """Run the strategy inside this block, so that what it imports is a saved run's own code too."""
        return self._classes.kept.importing()

    def source(self) -> tuple[SourceFile, ...]:
        """The code of its strategies and portfolio rules, as it was when they were imported."""
        self.strategy  # noqa: B018
        entries = self._entries.values()
        blocks = [(entry.model_extra or {}).get("portfolio") for entry in entries]
        rules = [str(block["rule"]) for block in blocks if isinstance(block, dict) and "rule" in block]
        return self._classes.source([*(entry.name for entry in entries), *rules])

    def _build(self, entry: Entry, key: Key) -> _Built:
        with self.document.blaming((*key, "class")):
            cls = self._classes.find(entry.name)
        parameters = dict(entry.model_extra or {})
        own = self._take_settings(parameters, cls, key) if isinstance(entry, Sleeve) else {}
        rule = parameters.get("portfolio") if "portfolio" in cls._unkeyed else None
        if isinstance(rule, dict) and "rule" in rule:
            parameters["portfolio"] = self._rule(dict(rule), (*key, "portfolio"))
        strategy = self._made(cls, parameters, key)
        if rule is not None:
            self._check_rule(strategy, parameters["portfolio"], (*key, "portfolio"))
        return _Built(strategy, parameters, own)

    def _rule(self, written: dict[str, Any], key: Key) -> Portfolio:
        with self.document.blaming((*key, "rule")):
            cls = self._classes.find(str(written.pop("rule")), Portfolio)
        return self._made(cls, written, key)

    def _made(self, cls: Any, parameters: dict[str, Any], key: Key) -> Any:
        self._check_parameters(cls, parameters, key)
        try:
            with global_seed(self.settings.seed):
                return cls(**parameters)
        except Exception as error:  # the constructor may be the user's
            raise InputError(f"{self.document.place(key)}: {cls.__name__}: {error}") from error

    def _check_parameters(self, cls: type[Parameterised], parameters: dict[str, Any], key: Key) -> None:
        if cls.__init__ is Parameterised.__init__ or (issubclass(cls, Portfolio) and cls.parameter_names()):
            checked(cls.schema(), parameters, self.document, key)

    def _check_rule(self, strategy: Strategy, given: Any, key: Key) -> None:
        """Refuse, before any data is read, a rule that cannot work or that disagrees with its strategy."""
        if isinstance(given, dict):
            own = strategy._own_rule()
            self._check_parameters(type(own), own.parameters | given, key)
        try:
            strategy.fresh()
        except InputError as error:
            # A rule's complaint begins with the parameter.
            named = re.split(r"\W", str(error))[0]
            raise InputError(f"{self.document.place((*key, named))}: {error}") from None

    def _take_settings(self, written: dict[str, Any], cls: type[Strategy], key: Key) -> dict[str, Any]:
        """Move a sleeve's own settings out of `written`. A class keeps a parameter that has such a name."""
        kept = {*cls.parameter_names(), *inspect.signature(cls.__init__).parameters}
        own = {name: written.pop(name) for name in OWN_SETTINGS if name in written and name not in kept}
        own = {name: value for name, value in own.items() if value is not None}
        settings = checked(Settings, own, self.document, key)
        return {name: getattr(settings, name) for name in own}

    def market(self) -> Market:
        from btfactor.data.files.load import load_market

        return load_market(self.data, self.data_folder)

    def data_digests(self) -> dict[str, dict[str, str]]:
        """The SHA-256 of every data file, by role and path."""
        return {
            role: {str(path.resolve()): file_digest(path) for path in paths}
            for role, paths in self.data.paths(self.data_folder).items()
        }

    def backtest(self, market: Market | None = None, **options: Any) -> Result:
        """Run it. `options` are `cache` and `jobs`, as in `bf.backtest`."""
        strategy = self.strategy
        digests = self.data_digests()
        market = self.market() if market is None else market
        with self.importing():
            result = backtest(strategy, market, name=self.name, **options, **vars(self.settings))
        result.provenance = Provenance(source := self.source())
        result.config["data"] = self._written["data"]
        result.about["inputs"] = {
            "configuration": self._resolved(market),
            "data": digests,
            "code": {file.path: file.digest for file in source if not file.built_in},
        }
        return result

    def portable(self) -> dict[str, Any]:
        """The values as written, with the paths that let them be read from any folder."""
        folders = {"name": self.name, "data_folder": str(self.data_folder.resolve())}
        return folders | _anchored(self._written, self.path.parent) | folders

    def _resolved(self, market: Market) -> dict[str, Any]:
        """`portable`, with the defaults written out, so that later changes to them leave the run alone."""
        values = self.portable() | plain(self.settings.on(market.clock))
        values.pop("sweep", None)
        written = values["strategy"] if isinstance(values["strategy"], list) else [values["strategy"]]
        for block, built in zip(written, self._strategies, strict=True):
            block |= _defaults(built.strategy, built.parameters)
        return values


def _anchored(value: Any, folder: Path, is_class: bool = False) -> Any:
    """A copy of `value` in which every strategy file, also among a sweep's values, has its full path."""
    if isinstance(value, dict):
        return {
            key: _anchored(item, folder, key.rpartition(".")[2] in ("class", "strategy", "rule", "portfolio"))
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_anchored(item, folder, is_class) for item in value]
    return anchored(value, folder) if is_class and isinstance(value, str) else value


def _defaults(strategy: Strategy, given: dict[str, Any]) -> dict[str, Any]:
    """The parameters that were left out, as far as YAML can write them and get the same value back."""
    defaults = {}
    for name, value in strategy.parameters.items():
        written = plain(value)
        if name not in (*given, "capital_weight", "risk_weight") and isinstance(
            value, bool | int | float | str | list | tuple
        ):
            with suppress(Exception):  # the constructor is the user's, and may refuse it in any way
                if type(strategy)(**given, **{name: written}).parameters[name] == value:
                    defaults[name] = written
    return defaults
