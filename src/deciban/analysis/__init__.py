"""Text analysis, shared by documents and queries: tokenization, normalization, stemming, snippets and embeddings."""
