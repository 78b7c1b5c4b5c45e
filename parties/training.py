"""An owner's program for a training job, around its protocol's half."""

import numpy as np

from vertree.core.errors import expect
from vertree.core.fit import pooled
from vertree.core.model.building import fragment_of, owner_part
from vertree.core.model.parts import Fragment, is_shape
from vertree.core.prepare.dataset import Dataset
from vertree.core.prepare.folds import Fold, schedule
from vertree.core.prepare.targets import Targets
from vertree.core.protocols.protocol import PROTOCOLS, imported
from vertree.core.protocols.terms import JobSettings
from vertree.core.system.arrays import Floats
from vertree.core.tables.table import Table
from vertree.core.tree.tree import depth_of
from vertree.parties.evaluation import send_table_shares
from vertree.parties.half import OwnerFold, OwnerHalf
from vertree.parties.job import Job
from vertree.wire import convert
from vertree.wire.generated.common_pb2 import Done
from vertree.wire.generated.job_pb2 import Grow, Prepare, Prepared, Publish, Stage


def train_fold_by_fold(job: Job, settings: JobSettings, table: Table) -> None:
    """Grow each fold's tree, and store this owner's part of the last.

    `table` holds the common rows, in the job's order.
    """
    channel, source = job.channel, job.admission.source
    if source.class_weight:
        settings = settings.changed(tree={"class_weight": source.class_weight})
    dataset = Dataset(table, settings, source.reading)
    for note in dataset.notes:
        job.note(note)
    channel.send(Done())
    for fold in schedule(settings):
        fragment, outcomes = _take_part_in(job, settings, dataset, fold)
    channel.receive(Stage)
    alone = pooled.held_out_metrics(dataset) if job.keys.has_label else {}
    job.admission.keep(owner_part(dataset, job.terms.job, job.site.name, fragment, outcomes, alone))
    channel.send(Done())


def _take_part_in(
    job: Job, settings: JobSettings, dataset: Dataset, fold: Fold
) -> tuple[Fragment, Floats]:
    channel = job.channel
    channel.receive(Prepare)
    train, held_out = dataset.sampler.rows(fold)
    own = OwnerFold(job, settings, fold, train, dataset.binned(train, job.threads(job.keys.owners)))
    half: OwnerHalf = imported(PROTOCOLS[settings.protocol].owner_half)(own)
    targets = dataset.targets(train) if job.keys.has_label else None
    grown_on = targets and half.disguised(targets)
    channel.send(_prepared(own, len(held_out), grown_on))
    if channel.next_is(Grow):
        channel.receive(Grow)
        half.grow(grown_on)
    fragment, outcomes = _published(own, channel.receive(Publish), targets)
    if not fold.is_final or settings.test_fraction:
        classes = targets.classes[held_out] if targets else None
        spread = targets.spread(held_out) if targets else 0.0
        send_table_shares(job, own.name, fragment, dataset.table.take(held_out), classes, spread)
    return fragment, outcomes


def _prepared(own: OwnerFold, held_out: int, targets: Targets | None) -> Prepared:
    shapes = own.binned.shapes
    reply = Prepared(columns=map(convert.write_shape, shapes), held_out=held_out)
    if targets:
        schema = targets.schema(shapes, own.train)
        reply.target.CopyFrom(convert.write_target(schema.target))
        reply.totals[:], reply.spread, reply.span = schema.totals, schema.spread, schema.span
    return reply


def _published(own: OwnerFold, tree: Publish, targets: Targets | None) -> tuple[Fragment, Floats]:
    """This owner's tests, and the (leaves, outputs) outcomes, of which it may get none."""
    binned, shape = own.binned, tuple(tree.shape)
    expect(is_shape(shape) and len(shape) < 2 * own.rows, "the shape is no tree's")
    own.check_level(depth_of(shape) - 1)
    routes = convert.read_routes(tree.routes, len(shape), binned.shapes)
    fit = all(max(route.branches) < shape[node] for node, route in routes.items())
    expect(fit, "a split does not fit the tree")
    outputs = 0
    if targets and own.fold.is_final:
        outputs = 1 if targets.target.levels else targets.target.classes
    expect(len(tree.outcomes) == shape.count(0) * outputs, "the outcomes do not fit the tree")
    outcomes = np.array(tree.outcomes).reshape(shape.count(0), outputs)
    return fragment_of(binned.columns, binned.cuts, shape, routes), outcomes
