import pytest


def format_labelled_csv(labels):
    return "x,y\n" + "".join(f"0.5,{label}\n" for label in labels.split())


def test_multiclass_indices_follow_sorted_labels(load_content):
    content = format_labelled_csv("10 9 +9 2")
    with pytest.raises(ValueError, match="multiclass=true"):
        load_content(content, multiclass=False)
    loaded = load_content(content)
    assert loaded.multiclass
    assert (loaded.y.tolist(), loaded.classes) == ([2, 1, 1, 0], ("2", "9", "10"))
    assert load_content(format_labelled_csv("b a"), multiclass=True).y.tolist() == [1, 0]
    with pytest.raises(ValueError, match=r"takes no dataset\.positive"):
        load_content(content, multiclass=True, positive=2)


@pytest.mark.parametrize("options", [{"multiclass": True}, {"positive": "maple"}])
@pytest.mark.parametrize("variant", ["Maple", "maple.", "mapel"])
def test_misspelled_label_raises_question(load_content, get_answers, variant, options):
    content = format_labelled_csv(f"maple oak maple {variant} oak maple")
    assert {"spelling": "exact"} in get_answers(content, **options)
    y = load_content(content, spelling="exact", **options).y
    assert y[3] != y[0]


def test_rare_class_and_case_variants_in_negative_class_are_accepted(load_content):
    content = format_labelled_csv("oak oak oak oak oak yew Ash ash")
    assert load_content(content, positive="oak").y.tolist() == [1] * 5 + [-1] * 3


def test_loose_spelling_merges_labels(load_content):
    assert (
        load_content(
            format_labelled_csv("Yes no yes. NO"), spelling="loose", positive="yes"
        ).y.tolist()
        == [1, -1] * 2
    )


def test_loose_spelling_compares_parsed_numbers(load_content):
    loaded = load_content(format_labelled_csv("1 1; 0 1.0"), spelling="loose", positive="1;")
    assert loaded.y.tolist() == [1, 1, -1, 1]
    assert load_content(format_labelled_csv("1e3 1e-3"), spelling="loose").y.tolist() == [1, -1]


@pytest.mark.parametrize("variant", ["a\x1a", "a\u200b", "a;", "1 # sure", "1;"])
def test_label_with_trailing_characters_raises_question(load_content, variant):
    with pytest.raises(ValueError, match=r"dataset\.spelling="):
        load_content(
            f"x,y\n0.5,{variant[0]}\n1.5,0\n2.5,{variant[0]}\n3.5,0\n4.5,{variant}\n",
            positive=variant[0],
        )


@pytest.mark.parametrize(
    ("labels", "options", "signs"),
    [
        ("9 10 9", {}, [-1, 1, -1]),
        ("+1 -1 1.0", {}, [1, -1, 1]),
        ("0 1 1", {"positive": 0}, [1, -1, -1]),
        ("TRUE FALSE TRUE", {"positive": True}, [1, -1, 1]),
        ("a b c", {"negative": "b"}, [1, -1, 1]),
        ("a b c", {"positive": "a", "negative": "c"}, [1, -1]),
        ("5 6 7", {"positive": [6, 7]}, [-1, 1, 1]),
        ("Y y n", {"positive": ["Y", "y"]}, [1, 1, -1]),
        ("-1 -1 -1", {}, [-1, -1, -1]),
    ],
)
def test_binary_labels_map_to_signs(load_content, labels, options, signs):
    content = "x,y\n" + "".join(f"0.5,{label}\n" for label in labels.split())
    assert load_content(content, **options)[1].tolist() == signs


def test_composed_and_decomposed_label_are_one_class(load_content):
    data = load_content(format_labelled_csv("th\u00e9 the\u0301 eau"), positive="the\u0301")
    assert (data.y.tolist(), data.classes) == ([1, 1, -1], ("eau", "th\u00e9"))


def test_class_labels_keep_the_spelling_of_the_file(load_content):
    data = load_content(format_labelled_csv("+1 -1.0 +1 1 02"))
    assert (data.classes, data.class_labels) == (("-1", "1", "2"), ("-1.0", "+1", "02"))
    assert load_content(format_labelled_csv("TRUE FALSE")).class_labels == ("FALSE", "TRUE")


def test_placeholder_does_not_become_a_third_class(get_answers):
    assert get_answers(format_labelled_csv("oak ash - oak ash"))[0] == {"missing": ["-"]}
