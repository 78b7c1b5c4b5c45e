from google.protobuf import any_pb2 as _any_pb2
from vertree.wire.generated import common_pb2 as _common_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Frame(_message.Message):
    __slots__ = ("size", "data")
    SIZE_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    size: int
    data: bytes
    def __init__(self, size: _Optional[int] = ..., data: _Optional[bytes] = ...) -> None: ...

class Heartbeat(_message.Message):
    __slots__ = ("job",)
    JOB_FIELD_NUMBER: _ClassVar[int]
    job: str
    def __init__(self, job: _Optional[str] = ...) -> None: ...

class Request(_message.Message):
    __slots__ = ("version", "job", "sequence", "body")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    BODY_FIELD_NUMBER: _ClassVar[int]
    version: int
    job: str
    sequence: int
    body: _any_pb2.Any
    def __init__(self, version: _Optional[int] = ..., job: _Optional[str] = ..., sequence: _Optional[int] = ..., body: _Optional[_Union[_any_pb2.Any, _Mapping]] = ...) -> None: ...

class Reply(_message.Message):
    __slots__ = ("version", "body")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    BODY_FIELD_NUMBER: _ClassVar[int]
    version: int
    body: _any_pb2.Any
    def __init__(self, version: _Optional[int] = ..., body: _Optional[_Union[_any_pb2.Any, _Mapping]] = ...) -> None: ...

class Failure(_message.Message):
    __slots__ = ("bad_input", "text")
    BAD_INPUT_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    bad_input: bool
    text: str
    def __init__(self, bad_input: _Optional[bool] = ..., text: _Optional[str] = ...) -> None: ...

class Abort(_message.Message):
    __slots__ = ("reason",)
    REASON_FIELD_NUMBER: _ClassVar[int]
    reason: str
    def __init__(self, reason: _Optional[str] = ...) -> None: ...

class Open(_message.Message):
    __slots__ = ("owners", "dataset", "model", "training", "scoring")
    OWNERS_FIELD_NUMBER: _ClassVar[int]
    DATASET_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    TRAINING_FIELD_NUMBER: _ClassVar[int]
    SCORING_FIELD_NUMBER: _ClassVar[int]
    owners: _containers.RepeatedScalarFieldContainer[str]
    dataset: str
    model: str
    training: Training
    scoring: Scoring
    def __init__(self, owners: _Optional[_Iterable[str]] = ..., dataset: _Optional[str] = ..., model: _Optional[str] = ..., training: _Optional[_Union[Training, _Mapping]] = ..., scoring: _Optional[_Union[Scoring, _Mapping]] = ...) -> None: ...

class Training(_message.Message):
    __slots__ = ("protocol", "key_bits", "test_fraction", "seed", "folds", "tree")
    PROTOCOL_FIELD_NUMBER: _ClassVar[int]
    KEY_BITS_FIELD_NUMBER: _ClassVar[int]
    TEST_FRACTION_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    FOLDS_FIELD_NUMBER: _ClassVar[int]
    TREE_FIELD_NUMBER: _ClassVar[int]
    protocol: str
    key_bits: int
    test_fraction: float
    seed: int
    folds: int
    tree: TreeSettings
    def __init__(self, protocol: _Optional[str] = ..., key_bits: _Optional[int] = ..., test_fraction: _Optional[float] = ..., seed: _Optional[int] = ..., folds: _Optional[int] = ..., tree: _Optional[_Union[TreeSettings, _Mapping]] = ...) -> None: ...

class TreeSettings(_message.Message):
    __slots__ = ("learner", "task", "criterion", "max_depth", "min_leaf", "max_bins", "target_bins", "class_weight", "prune", "alpha", "binary")
    LEARNER_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    CRITERION_FIELD_NUMBER: _ClassVar[int]
    MAX_DEPTH_FIELD_NUMBER: _ClassVar[int]
    MIN_LEAF_FIELD_NUMBER: _ClassVar[int]
    MAX_BINS_FIELD_NUMBER: _ClassVar[int]
    TARGET_BINS_FIELD_NUMBER: _ClassVar[int]
    CLASS_WEIGHT_FIELD_NUMBER: _ClassVar[int]
    PRUNE_FIELD_NUMBER: _ClassVar[int]
    ALPHA_FIELD_NUMBER: _ClassVar[int]
    BINARY_FIELD_NUMBER: _ClassVar[int]
    learner: str
    task: str
    criterion: str
    max_depth: int
    min_leaf: int
    max_bins: int
    target_bins: int
    class_weight: str
    prune: str
    alpha: float
    binary: bool
    def __init__(self, learner: _Optional[str] = ..., task: _Optional[str] = ..., criterion: _Optional[str] = ..., max_depth: _Optional[int] = ..., min_leaf: _Optional[int] = ..., max_bins: _Optional[int] = ..., target_bins: _Optional[int] = ..., class_weight: _Optional[str] = ..., prune: _Optional[str] = ..., alpha: _Optional[float] = ..., binary: _Optional[bool] = ...) -> None: ...

class Scoring(_message.Message):
    __slots__ = ("model_job", "evaluate", "probabilities", "threshold")
    MODEL_JOB_FIELD_NUMBER: _ClassVar[int]
    EVALUATE_FIELD_NUMBER: _ClassVar[int]
    PROBABILITIES_FIELD_NUMBER: _ClassVar[int]
    THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    model_job: str
    evaluate: bool
    probabilities: bool
    threshold: float
    def __init__(self, model_job: _Optional[str] = ..., evaluate: _Optional[bool] = ..., probabilities: _Optional[bool] = ..., threshold: _Optional[float] = ...) -> None: ...

class Offer(_message.Message):
    __slots__ = ("public_key", "has_label", "signature")
    PUBLIC_KEY_FIELD_NUMBER: _ClassVar[int]
    HAS_LABEL_FIELD_NUMBER: _ClassVar[int]
    SIGNATURE_FIELD_NUMBER: _ClassVar[int]
    public_key: bytes
    has_label: bool
    signature: bytes
    def __init__(self, public_key: _Optional[bytes] = ..., has_label: _Optional[bool] = ..., signature: _Optional[bytes] = ...) -> None: ...

class Agree(_message.Message):
    __slots__ = ("offers",)
    OFFERS_FIELD_NUMBER: _ClassVar[int]
    offers: _containers.RepeatedCompositeFieldContainer[Offer]
    def __init__(self, offers: _Optional[_Iterable[_Union[Offer, _Mapping]]] = ...) -> None: ...

class GroupKey(_message.Message):
    __slots__ = ("key",)
    KEY_FIELD_NUMBER: _ClassVar[int]
    key: bytes
    def __init__(self, key: _Optional[bytes] = ...) -> None: ...

class Tokenize(_message.Message):
    __slots__ = ("group_key",)
    GROUP_KEY_FIELD_NUMBER: _ClassVar[int]
    group_key: _common_pb2.Sealed
    def __init__(self, group_key: _Optional[_Union[_common_pb2.Sealed, _Mapping]] = ...) -> None: ...

class Tokens(_message.Message):
    __slots__ = ("tokens",)
    TOKENS_FIELD_NUMBER: _ClassVar[int]
    tokens: bytes
    def __init__(self, tokens: _Optional[bytes] = ...) -> None: ...

class Align(_message.Message):
    __slots__ = ("common",)
    COMMON_FIELD_NUMBER: _ClassVar[int]
    common: _common_pb2.Numbers
    def __init__(self, common: _Optional[_Union[_common_pb2.Numbers, _Mapping]] = ...) -> None: ...

class Prepare(_message.Message):
    __slots__ = ("fold", "for_pruning")
    FOLD_FIELD_NUMBER: _ClassVar[int]
    FOR_PRUNING_FIELD_NUMBER: _ClassVar[int]
    fold: int
    for_pruning: bool
    def __init__(self, fold: _Optional[int] = ..., for_pruning: _Optional[bool] = ...) -> None: ...

class Prepared(_message.Message):
    __slots__ = ("bins", "ordered", "held_out", "target", "totals", "spread", "span")
    BINS_FIELD_NUMBER: _ClassVar[int]
    ORDERED_FIELD_NUMBER: _ClassVar[int]
    HELD_OUT_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    TOTALS_FIELD_NUMBER: _ClassVar[int]
    SPREAD_FIELD_NUMBER: _ClassVar[int]
    SPAN_FIELD_NUMBER: _ClassVar[int]
    bins: _containers.RepeatedScalarFieldContainer[int]
    ordered: _containers.RepeatedScalarFieldContainer[bool]
    held_out: int
    target: _common_pb2.Target
    totals: _containers.RepeatedScalarFieldContainer[int]
    spread: float
    span: float
    def __init__(self, bins: _Optional[_Iterable[int]] = ..., ordered: _Optional[_Iterable[bool]] = ..., held_out: _Optional[int] = ..., target: _Optional[_Union[_common_pb2.Target, _Mapping]] = ..., totals: _Optional[_Iterable[int]] = ..., spread: _Optional[float] = ..., span: _Optional[float] = ...) -> None: ...

class Publish(_message.Message):
    __slots__ = ("shape", "routes", "outcomes")
    class RoutesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: _common_pb2.Route
        def __init__(self, key: _Optional[int] = ..., value: _Optional[_Union[_common_pb2.Route, _Mapping]] = ...) -> None: ...
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    ROUTES_FIELD_NUMBER: _ClassVar[int]
    OUTCOMES_FIELD_NUMBER: _ClassVar[int]
    shape: _containers.RepeatedScalarFieldContainer[int]
    routes: _containers.MessageMap[int, _common_pb2.Route]
    outcomes: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, shape: _Optional[_Iterable[int]] = ..., routes: _Optional[_Mapping[int, _common_pb2.Route]] = ..., outcomes: _Optional[_Iterable[float]] = ...) -> None: ...

class Tabulate(_message.Message):
    __slots__ = ("rows",)
    ROWS_FIELD_NUMBER: _ClassVar[int]
    rows: int
    def __init__(self, rows: _Optional[int] = ...) -> None: ...

class TableShares(_message.Message):
    __slots__ = ("shares", "classes", "spread")
    SHARES_FIELD_NUMBER: _ClassVar[int]
    CLASSES_FIELD_NUMBER: _ClassVar[int]
    SPREAD_FIELD_NUMBER: _ClassVar[int]
    shares: bytes
    classes: _common_pb2.Numbers
    spread: float
    def __init__(self, shares: _Optional[bytes] = ..., classes: _Optional[_Union[_common_pb2.Numbers, _Mapping]] = ..., spread: _Optional[float] = ...) -> None: ...

class Predict(_message.Message):
    __slots__ = ("rows", "digits")
    ROWS_FIELD_NUMBER: _ClassVar[int]
    DIGITS_FIELD_NUMBER: _ClassVar[int]
    rows: int
    digits: int
    def __init__(self, rows: _Optional[int] = ..., digits: _Optional[int] = ...) -> None: ...

class AnswerShares(_message.Message):
    __slots__ = ("shares",)
    SHARES_FIELD_NUMBER: _ClassVar[int]
    shares: bytes
    def __init__(self, shares: _Optional[bytes] = ...) -> None: ...

class Deliver(_message.Message):
    __slots__ = ("padded_answers",)
    PADDED_ANSWERS_FIELD_NUMBER: _ClassVar[int]
    padded_answers: bytes
    def __init__(self, padded_answers: _Optional[bytes] = ...) -> None: ...

class Stage(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Finish(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
