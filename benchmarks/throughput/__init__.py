"""The real queue handler beside the stock recipe, on an emulated DynamoDB."""
