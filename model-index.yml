# Made by tools/model_index.py from docs/results.md. No figure here is Ego4D's, and no weights are published.
Collections:
- Name: handtraj
  Paper: Hand Trajectory Fusion for Egocentric Natural Language Query Grounding
Models:
- Name: small_match
  In Collection: handtraj
  Config: configs/small/match.py
  Results:
  - Task: Temporal Grounding
    Dataset: Hand washing
    Metrics:
      R1@0.3: 41.0
      R1@0.5: 36.8
  - Task: Temporal Grounding
    Dataset: GTEA
    Metrics:
      R1@0.3: 62.2
      R1@0.5: 48.1
  - Task: Temporal Grounding
    Dataset: CaptainCook4D
    Metrics:
      R1@0.3: 65.2
      R1@0.5: 53.0
  - Task: Temporal Grounding
    Dataset: SHREC 2021
    Metrics:
      R1@0.3: 11.9
      R1@0.5: 7.2
- Name: small_handtraj_match
  In Collection: handtraj
  Config: configs/small/handtraj_match.py
  Results:
  - Task: Temporal Grounding
    Dataset: Hand washing
    Metrics:
      R1@0.3: 63.2
      R1@0.5: 53.5
  - Task: Temporal Grounding
    Dataset: GTEA
    Metrics:
      R1@0.3: 58.9
      R1@0.5: 45.6
  - Task: Temporal Grounding
    Dataset: SHREC 2021
    Metrics:
      R1@0.3: 95.4
      R1@0.5: 89.2
- Name: small_handtraj_match_shuffled
  In Collection: handtraj
  Config: configs/small/handtraj_match_shuffled.py
  Results:
  - Task: Temporal Grounding
    Dataset: Hand washing
    Metrics:
      R1@0.3: 33.3
      R1@0.5: 27.1
  - Task: Temporal Grounding
    Dataset: GTEA
    Metrics:
      R1@0.3: 58.6
      R1@0.5: 46.1
- Name: small_handtraj_match_presence
  In Collection: handtraj
  Config: configs/small/handtraj_match_presence.py
  Results:
  - Task: Temporal Grounding
    Dataset: Hand washing
    Metrics:
      R1@0.3: 37.5
      R1@0.5: 35.4
