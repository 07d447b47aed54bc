"""Twenty model-written word problems. They need no download, so they run on any machine."""

import pytest

from pytest_ttscale import math_problem


def word_problem(id, question, *, answer, working, steps):
    assert working == answer, f"{id}: the working gives {working}, not {answer}"
    return math_problem(question, answer, id=id, difficulty=steps)


PROBLEMS = [
    word_problem(
        "bakery-rolls",
        "A baker fills 7 trays with 12 rolls each and sells 59 of the rolls. "
        "How many rolls are left?",
        answer=25,
        working=7 * 12 - 59,
        steps=2,
    ),
    word_problem(
        "museum-tickets",
        "A museum charges $14 for an adult and $6 for a child. "
        "How many dollars do 3 adults and 5 children pay altogether?",
        answer=72,
        working=3 * 14 + 5 * 6,
        steps=3,
    ),
    word_problem(
        "stationery-change",
        "Imani buys 4 notebooks at $3 each and 6 pens at $2 each. She pays with a $50 bill. "
        "How many dollars does she get back?",
        answer=26,
        working=50 - (4 * 3 + 6 * 2),
        steps=4,
    ),
    word_problem(
        "stamp-albums",
        "Omar has 18 stamps. Lena has twice as many stamps as Omar, and Piet has 7 fewer stamps "
        "than Lena. How many stamps do the three have together?",
        answer=83,
        working=18 + 2 * 18 + (2 * 18 - 7),
        steps=3,
    ),
    word_problem(
        "bicycle-savings",
        "A bicycle costs $210. Tariq has already saved $75, and he saves $15 more every week. "
        "In how many weeks will he have enough to buy the bicycle?",
        answer=9,
        working=(210 - 75) / 15,
        steps=2,
    ),
    word_problem(
        "lemonade-profit",
        "Suki sells 30 cups of lemonade on Saturday and 10 more cups on Sunday than on Saturday. "
        "Each cup sells for $2. She spent $18 on lemons and $7 on sugar. "
        "What is her profit in dollars?",
        answer=115,
        working=(30 + (30 + 10)) * 2 - (18 + 7),
        steps=5,
    ),
    word_problem(
        "raincoat-discount",
        "A raincoat costs $80. In a sale its price is cut by 15%. "
        "What is the sale price in dollars?",
        answer=68,
        working=80 - 80 * 15 / 100,
        steps=2,
    ),
    word_problem(
        "water-tank",
        "A tank holds 240 liters of water. A gardener uses a quarter of the water on Monday and "
        "a third of what remains on Tuesday. How many liters are still in the tank?",
        answer=120,
        working=(240 - 240 / 4) - (240 - 240 / 4) / 3,
        steps=4,
    ),
    word_problem(
        "school-minibuses",
        "Four classes of 23 pupils each go on a trip with 6 teachers. "
        "Each minibus carries 14 passengers. How many minibuses do they need?",
        answer=7,
        working=(4 * 23 + 6) / 14,
        steps=3,
    ),
    word_problem(
        "overtime-pay",
        "Greta earns $16 an hour for her first 35 hours in a week and $24 for each hour after "
        "that. This week she works 41 hours. How many dollars does she earn?",
        answer=704,
        working=35 * 16 + (41 - 35) * 24,
        steps=4,
    ),
    word_problem(
        "plum-baskets",
        "Mateo picks 46 plums and his sister picks 38. They share all the plums equally among "
        "6 baskets. How many plums are in each basket?",
        answer=14,
        working=(46 + 38) / 6,
        steps=2,
    ),
    word_problem(
        "cousins-ages",
        "Noor is 9 years old. Her cousin is 3 times as old as she is. "
        "What will the sum of their ages be in 4 years?",
        answer=44,
        working=(9 + 4) + (3 * 9 + 4),
        steps=4,
    ),
    word_problem(
        "library-novel",
        "A novel has 260 pages. Femi reads 25 pages a day for 4 days. He wants to finish the rest "
        "in 5 more days. How many pages must he read on each of those days?",
        answer=32,
        working=(260 - 25 * 4) / 5,
        steps=3,
    ),
    word_problem(
        "charity-concert",
        "A hall has 15 rows of 20 seats. For a concert, 80% of the seats are sold at $9 each. "
        "The hall costs $400 to rent, and the rest of the money is split equally between "
        "2 charities. How many dollars does each charity get?",
        answer=880,
        working=(15 * 20 * 80 / 100 * 9 - 400) / 2,
        steps=5,
    ),
    word_problem(
        "plumber-bill",
        "A plumber charges $45 for a visit plus $32 for each hour of work. "
        "How many dollars does a visit with 3 hours of work cost?",
        answer=141,
        working=45 + 32 * 3,
        steps=2,
    ),
    word_problem(
        "swimming-laps",
        "Each week Yara swims 12 laps a day on 5 days and 20 laps on one other day. "
        "How many laps does she swim in 3 weeks?",
        answer=240,
        working=(12 * 5 + 20) * 3,
        steps=3,
    ),
    word_problem(
        "ferry-journey",
        "Two ports are 200 km apart. A ferry sails from one towards the other at 30 km per hour "
        "for 2 hours, and then at 25 km per hour for 3 hours. How many km does it still have "
        "to go?",
        answer=65,
        working=200 - (30 * 2 + 25 * 3),
        steps=4,
    ),
    word_problem(
        "marble-gift",
        "Jonas gives half of his marbles to a friend and then loses 6. Now he has 17 marbles. "
        "How many marbles did he have at first?",
        answer=46,
        working=(17 + 6) * 2,
        steps=2,
    ),
    word_problem(
        "garden-fence",
        "A rectangular garden is 13 meters long and 8 meters wide. A fence around it costs $5 "
        "per meter. How many dollars does the fence cost?",
        answer=210,
        working=(13 + 8) * 2 * 5,
        steps=3,
    ),
    word_problem(
        "honey-jars",
        "A beekeeper has 8 hives that give 9 jars of honey each and 5 hives that give 6 jars "
        "each. She keeps 12 jars and sells the others for $7 a jar. How many dollars does she get?",
        answer=630,
        working=(8 * 9 + 5 * 6 - 12) * 7,
        steps=5,
    ),
]


@pytest.mark.parametrize("problem", PROBLEMS)
def test_word_problems(solver, problem):
    attempt = solver.solve(problem)
    assert attempt.correct
