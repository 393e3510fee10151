"""The week's nodes, their interruptions and how they were bought.

The rate of interruptions is over Spot node-days, counting only time whose events reached a report.
The balance's hours come from node lifetimes in a window of up to 7 days, scaled to a month.
"""
