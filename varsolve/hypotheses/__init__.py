"""The best classifier within a hypothesis class: [G] Example 2, Theorems 3 and 4. Only `network` imports torch."""
