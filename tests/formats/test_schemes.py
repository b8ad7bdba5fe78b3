"""An index keeps the tokens of its hashing scheme, whatever is done with it."""

import pytest

import neardex
from neardex import Index, SettingsError, Signature, minhash_signature, tokenize
from tests.formats.test_formats import unpack

TEXT = "| Boat | เรือ ข้าม |\n![](data:image/png;base64,iV+/w==)"
TOKENS = {
    1: "| boat | เรือ ข้าม | ! [ ] ( data image / png base64 iv + / w = = )",
    2: "boat เรือข้า รือข้าม ! [ ] ( data:image/png;base64,iv+/w== )",
}
SIGNATURES = {scheme: minhash_signature(each.split(), 128) for scheme, each in TOKENS.items()}
TENANT = {"tenant": 7}


@pytest.fixture
def old(tmp_path):
    """An index that 0.2.0 made, to which this release has added a document."""
    with Index(unpack("0002", tmp_path)) as index:
        index.add(500, TEXT, TENANT)
        yield index


@pytest.mark.parametrize("scheme", TOKENS)
def test_the_functions_and_an_index_agree_on_each_scheme(scheme):
    assert tokenize(TEXT, scheme=scheme) == TOKENS[scheme].split()
    assert neardex.compare(TEXT, TOKENS[scheme].split(), scheme=scheme).jaccard == 1
    with Index(":memory:", scheme=scheme) as index:
        assert index.sign(TEXT) == Signature(SIGNATURES[scheme])


def test_only_a_new_index_has_the_new_scheme(old):
    assert (old.info().format, old.get(500).signature) == ("0003/1", SIGNATURES[1])
    with Index(":memory:") as new:
        assert (new.info().format, new.sign(TEXT)) == ("0003/2", Signature(SIGNATURES[2]))
    with pytest.raises(SettingsError, match="scheme=1"):
        Index(old.path, scheme=2)


def test_a_backup_and_a_rebuild_keep_the_scheme(old, tmp_path):
    old.backup(tmp_path / "copy.db")
    with Index(tmp_path / "copy.db") as copy:
        copy.rebuild(seed=1)
        copy.rebuild(seed=0)
        assert (copy.settings.scheme, copy.get(500).signature) == (1, SIGNATURES[1])


def test_a_rebuild_can_change_the_scheme_and_other_connections_follow(old):
    with Index(old.path) as other:
        other.rebuild(scheme=2)
    assert (old.get(500).signature, old.check().problems) == (SIGNATURES[2], [])
    assert [match.id for match in old.query(TEXT.replace("|", ""), where=TENANT)] == [500]
    assert old.info().format == "0003/2"


def test_the_scheme_cannot_change_without_the_texts():
    with Index(":memory:", scheme=1) as index:
        index.add("a", TEXT)
        with pytest.raises(SettingsError, match="scheme needs the texts"):
            index.rebuild(scheme=2)
        assert index.settings.scheme == 1


def test_only_indexes_of_one_scheme_are_merged(old):
    settings = old.settings.as_dict()
    with Index(":memory:", **settings | {"scheme": None}) as new:
        with pytest.raises(SettingsError, match=r"scheme=2, but .* scheme=1"):
            new.merge(old)
        assert len(new) == 0
    with Index(":memory:", **settings) as alike:
        alike.merge(old)
        assert [(m.id, m.similarity) for m in alike.query(TEXT, where=TENANT)] == [(500, 1)]


def test_texts_are_checked_against_an_old_index_by_its_scheme():
    with Index(":memory:", scheme=1) as index:
        index.add("a", TEXT)
        (verdict,) = neardex.dedup([("b", TEXT.upper())], against=index)
    assert (verdict.kept, verdict.match.similarity) == (False, 1)
