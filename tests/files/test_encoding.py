from scipy import sparse


def test_many_categories_give_sparse_matrix(load_content):
    content = "p,q,w,y\n" + "".join(f"p{i // 2},q{i % 999},{i}.5,{i % 2}\n" for i in range(4000))
    loaded = load_content(content, one_hot=True)
    assert sparse.issparse(loaded.X)
    assert (loaded.X.shape, loaded.X.nnz) == ((4000, 3000), 12000)
    last = loaded.X[[3999]]
    assert [loaded.columns[j] for j in last.indices] == ["p=p1999", "q=q3", "w"]
    assert last.data.tolist() == [1, 1, 3999.5]


def test_categories_differing_in_case_raise_question(load_content, get_answers):
    content = "c,y\nRed,0\nred,1\nblue,1\nblue,0\n"
    names = [
        load_content(content, one_hot=True, **item).columns
        for item in get_answers(content, one_hot=True)
    ]
    assert names == [["c=Red", "c=blue"], ["c=Red", "c=blue", "c=red"]]


def test_one_hot_features_are_sorted(load_content):
    content = "colour,doors,y\nred,2,a\nblue,4,b\nred,4,b\n"
    assert load_content(content, one_hot=True)[0].tolist() == [[0, 1, 2], [1, 0, 4], [0, 1, 4]]
    X, _ = load_content(content, one_hot=["colour", "doors"])
    assert X.tolist() == [[0, 1, 1, 0], [1, 0, 0, 1], [0, 1, 0, 1]]


def test_full_width_spelling_of_a_category_raises_question(get_answers):
    assert get_answers("c,y\nab,0\n\uff41\uff42,1\ncd,1\n")[0] == {"spelling": "loose"}


def test_control_characters_in_names_and_labels_are_escaped(load_content):
    content = "a\x1b[2J,b\x07,label\n0.5,\x1bu,\x9bp\n1.5,v,q\n2.5,v,q\n"
    data = load_content(content)
    assert data.columns == [r"a\x1b[2J", r"b\x07=\x1bu", r"b\x07=v"]
    assert data.classes == data.class_labels == (r"\x9bp", "q")
    assert load_content(content, ignore="b\x07").columns == [r"a\x1b[2J"]
