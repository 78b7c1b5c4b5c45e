"""A deployed owner's noise, whose key and alphabets last from job to job in its state folder."""

from vertree.core.crypto.secret import Secret
from vertree.core.model.parts import OwnerPart
from vertree.core.prepare.alphabets import Alphabet
from vertree.core.prepare.noise import Noise, check_noisy_names
from vertree.core.tables.read.reader import read_only_ids
from vertree.core.tables.spelling import category_key
from vertree.parties.config import DatasetFile, OwnerConfig
from vertree.parties.state import ALPHABETS, State


class LastingNoise(Noise):
    """A column that has noise in one of the config's datasets has it in all of them.

    The coordinator names a job's dataset, and could otherwise name one with the true values.
    """

    caveat = None

    def __init__(self, config: OwnerConfig, state: State) -> None:
        datasets = config.datasets.values()
        super().__init__(standing=(pair for file in datasets for pair in file.noise.items()))
        self._state = state
        self.relisting = (
            f"remove its file from {config.folder / ALPHABETS}, which spends its ε once more"
        )

    def key(self) -> Secret:
        """Return the owner's secret, which no seed bears on."""
        return self._state.noise_key()

    def settled(self, proposed: Alphabet) -> Alphabet:
        """Keep to the first alphabet that had a value, since another would bring fresh draws."""
        return self._state.lasting_alphabet(proposed)


def check_added_noise(trained_on: DatasetFile, part: OwnerPart) -> None:
    """Raise an `InputError` if the dataset that a model was trained on has noise for no column.

    The model's jobs may read another dataset, where a misspelt column would go without its noise.
    """
    known = set(map(category_key, part.known_names))
    if added := [name for name in trained_on.noise if category_key(name) not in known]:
        source = trained_on.source()
        table = read_only_ids(source.data, source.reading)
        check_noisy_names(added, table.header, table.origin)
