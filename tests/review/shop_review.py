from functools import cache

from tests.support.reviews import review
from tests.support.shop import shop_bill, shop_objects, shop_report


def review_of_shop(objects):
    return review(objects, bill=shop_bill(), now=shop_report().taken_at)


@cache
def shop_review():
    return review_of_shop(shop_objects())
