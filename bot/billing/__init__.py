"""AWS bills to a bill summary.

Instance hours are the `BoxUsage` and `SpotUsage` rows of `AmazonEC2`, by UTC day, region, type,
platform and purchase. A monthly report's rows are shared evenly over their days. A rate is cost
over hours, without free-tier hours. Local Zones and other licences keep rates of their own.

A file is told by its content, and a copy of it counts once. Sums are decimal, so the order of rows
and files changes nothing. A bill's last two days may be incomplete, unless it ends with its month.
"""
